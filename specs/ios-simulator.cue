// An iOS app's tests, on a simulator in a macOS virtual machine. It takes a Mac
// with Apple silicon, Tart and Softnet.
image: "host"
targets: ["tart"]

// The "xcode" images hold Xcode and the default simulator runtime.
overrides: tart: image: "ghcr.io/cirruslabs/macos-sequoia-xcode:16.4"

command: [
	"xcodebuild", "test",
	"-scheme", "App",
	"-destination", "platform=iOS Simulator,name=iPhone 16",
	// Swift packages are then fetched by git, which heeds the proxy.
	"-scmProvider", "system",
]

egress: presets: ["github"]
limits: {cpus: 4, memory: "8GiB", time: "1h"}
