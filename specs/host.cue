// The quickest start: this machine's own programs, with no download.
image: "host"
command: ["bash"]
limits: {pids: 1024, time: "2h"}
