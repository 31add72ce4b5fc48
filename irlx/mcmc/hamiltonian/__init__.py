"""The general sampler: a tempered search for modes, jumps between them, and Hamiltonian trajectories."""
