"""One module for each family of commands. Importing a module registers its commands."""
