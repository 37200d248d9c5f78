package addresses

// Configure does nothing, since on macOS the network is not the guest's to set.
func Configure() error { return nil }
