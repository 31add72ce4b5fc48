"""How `hmc` samples a population of subjects. Start at `chain`; `frames` has the mathematics."""
