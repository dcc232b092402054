"""The steps that call no model: prepare the files, run checks, merge and publish. Start at `dispatch`."""
