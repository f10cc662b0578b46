from memtrace_analysis.cli import main

main()
