# A pipeline whose middle computes.
head -c 12000000 /dev/urandom | gzip | wc -c
