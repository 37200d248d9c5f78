name: batch
services:
  job:
    image: ${BUSYBOX}
    command: [sh, -c, "echo working; exit 5"]
