"""Where work is done: sandboxes, private clones, file tools and the toolbox. Start at `workspace`."""
