// Package bench measures agentspec beside what people would use in its place. make bench runs it.
package bench
