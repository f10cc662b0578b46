// Stands for one of torch's libraries.
extern "C" long digits(long, long, long, long, long, long, long);
extern "C" long call() { return digits(1, 2, 3, 4, 5, 6, 7); }
