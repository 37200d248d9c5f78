// Package api tests that the public Go packages still have everything that was released. See docs/compatibility.md.
package api
