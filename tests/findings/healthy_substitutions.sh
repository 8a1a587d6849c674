# A wrapper that asks other commands for values, as version managers and module systems do.
for round in 1 2 3 4 5 6 7 8; do
    count=0
    while [ $count -lt 8000 ]; do count=$((count + 1)); done
    answer=$(sleep 0.02 && echo "$round")
done
echo "$answer"
