"""Pure rules that turn a taxonomy's classes into its decision, a file for each taxonomy."""
