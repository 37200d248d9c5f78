package inside

// DockerAddress is where the agent of a spec with containers reaches the Docker API.
const DockerAddress = "127.0.0.1:2375"

// DockerEnv returns the variables that lead Docker's clients and Testcontainers to that API.
func DockerEnv() map[string]string {
	return map[string]string{
		"DOCKER_HOST":                  "tcp://" + DockerAddress,
		"TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1",
		"TESTCONTAINERS_RYUK_DISABLED": "true", // Containers end with the run.
	}
}
