"""The ten agents: what each is told, its tools, and the loop that runs its model. Start at `phases`."""
