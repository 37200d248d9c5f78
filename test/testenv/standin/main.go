// Standin takes the place of programs that the tests cannot install. It goes by the
// name that it is called, accepts only what that program's documentation does, and
// starts the real guest. It shows that the runner's side is right, and nothing about isolation.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

var programs = map[string]func(args []string) error{}

func main() {
	name := filepath.Base(os.Args[0])
	err := fmt.Errorf("there is no stand-in for %s", name)
	if program := programs[name]; program != nil {
		if err = note(name, os.Args[1:]); err == nil {
			err = program(os.Args[1:])
		}
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
