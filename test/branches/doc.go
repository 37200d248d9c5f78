// Package branches tests apply --branch through the built programs, with real git, git-lfs, git-crypt, gpg and ssh-keygen.
package branches
