package artifact

// A Seal lets a type of the public API carry one of this package, without making that part of the API.
// The public type embeds it under a name that is not exported.
type Seal[T any] struct{ value T }

// Sealed returns a Seal that holds v.
func Sealed[T any](v T) Seal[T] { return Seal[T]{v} }

func (s Seal[T]) unseal() T { return s.value }

// Unseal returns what a targets.Target or a targets.Artifact carries.
func Unseal[T any](public interface{ unseal() T }) T { return public.unseal() }
