package host

func tryUserNamespace(string) error { return nil }
