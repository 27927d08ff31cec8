"""What is stored of each model, network and index, and who may use it."""
