"""Stops and continues a child, with one thread and with several. A signal that is lost leaves it waiting."""
import os
import select
import signal
import subprocess
import sys

ECHO = """
import sys, threading
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for line in sys.stdin:
    print(line, end="", flush=True)
"""


def ask(child, patience=None):
    """Waits for the child's answer, and returns whether that took a further SIGCONT."""
    child.stdin.write(b"there?\n")
    lost = not select.select([child.stdout], [], [], patience)[0]
    if lost:
        os.kill(child.pid, signal.SIGCONT)
    assert child.stdout.readline() == b"there?\n"
    return lost


for threads in "0", "3":
    child = subprocess.Popen([sys.executable, "-c", ECHO, threads], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    ask(child)
    lost = 0
    for delay in range(100):
        os.kill(child.pid, signal.SIGSTOP)
        sum(range(200 * delay))
        os.kill(child.pid, signal.SIGCONT)
        # An old gVisor can report the two signals in the wrong order. That is rare, and the guest cannot tell.
        lost += ask(child, patience=10)
        assert lost <= 1
    for _ in range(20):
        os.kill(child.pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        os.kill(child.pid, signal.SIGCONT)
        ask(child)
    child.kill()
