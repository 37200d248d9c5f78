// Package top tests the live view in tmux.
package top
