"""One module for each command. `main` registers each module's `run_command` under the module's name."""
