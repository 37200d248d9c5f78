services:
  job:
    image: ${BUSYBOX}
    command: [cat, /run/secrets/file, /run/secrets/variable]
    secrets: [file, variable]
secrets:
  file: {file: ./password}
  variable: {environment: PASSWORD}
