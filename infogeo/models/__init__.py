"""Users' own models: densities, Gaussian models, curved families, and checks on them."""
