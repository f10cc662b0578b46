"""What a process can read about itself and its machine: settings, launcher, rank, cgroup, NVML and the CUDA driver."""
