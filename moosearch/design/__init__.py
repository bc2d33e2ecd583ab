"""What a design is made of: formats, engines, pruning, the plan and the deployment."""
