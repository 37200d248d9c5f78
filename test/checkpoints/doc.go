// Package checkpoints tests, through the built programs, what a run's checkpoints cost and what they outlast.
package checkpoints
