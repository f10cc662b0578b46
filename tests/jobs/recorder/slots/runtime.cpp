// Stands for a CUDA runtime. WHICH tells the copies apart, and each argument shows in a digit of its own.
extern "C" long digits(long a, long b, long c, long d, long e, long f, long g) {
  long result = WHICH;
  const long arguments[] = {a, b, c, d, e, f, g};
  for (long digit : arguments) result = 10 * result + digit;
  return result;
}
