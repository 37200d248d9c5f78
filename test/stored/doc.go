// Package stored holds the test that what an earlier release stored still opens.
//
// Each archive in testdata is a repository and a state directory, as testdata/use.sh left them. An archive is never
// rewritten. When a format gets a new version, add one:
//
//	go test ./test/stored -add v2
package stored
