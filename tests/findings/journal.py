# Lines go to an unbuffered file one by one.
# finds: small_io write_journal
import sys
import time


def write_journal(journal):
    for _ in range(10_000):
        journal.write(b"a line of the journal\n")


with open("journal", "wb", buffering=1 << 20 if "--fixed" in sys.argv else 0) as journal:
    for _ in range(25):
        time.sleep(0.012)
        write_journal(journal)
