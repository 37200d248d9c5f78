# Keeps Python, Node and two compilers running until the file ~/end appears. Each then loads or does something new.
set -e
python3 -c '
import os, time
open(os.environ["HOME"] + "/python", "w")
while not os.path.exists(os.environ["HOME"] + "/end"):
    time.sleep(0.05)
import ssl
' &
python=$!

node -e '
const fs = require("fs")
fs.writeFileSync(process.env.HOME + "/node", "")
const timer = setInterval(() => {
	if (!fs.existsSync(process.env.HOME + "/end")) return
	clearInterval(timer)
	require("child_process").execSync("true")
}, 50)
' &
node=$!

echo 'package p' >/tmp/p.go
build() {
	gcc -o /tmp/empty empty.c
	/go/pkg/tool/*/compile -p p -o /tmp/p.a /tmp/p.go
}
build
touch ~/compilers
until [ -e ~/end ]; do build; done
build

wait $python
wait $node
echo all finished
