// Package packages holds the tests of make dist and make install.
package packages
