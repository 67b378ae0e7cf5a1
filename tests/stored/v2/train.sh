# Arguments: lr, batch size, folder. It continues from its last epoch, and one setting fails.
[ "$1/$2" != 0.4/32 ] || { echo "RuntimeError: no luck" >&2; exit 1; }
for epoch in $(seq $(($(cat "$3/saved" 2>/dev/null || echo 0) + 1)) 12); do
  sleep 0.1
  awk "BEGIN {a = $epoch / 16 - ($1 - $2 / 640) ^ 2; print \"epoch $epoch loss:\", 1 - a, \"val_acc:\", a}"
  echo "$epoch" >"$3/saved"
done
