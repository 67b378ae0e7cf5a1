# Arguments: lr, batch size, seed. Some settings fail, so that the study has each kind of trial.
case "$1/$2" in
  0.8/32) echo "epoch 1 loss: nan val_acc: nan"; exit ;;
  0.4/32) echo "RuntimeError: no luck" >&2; exit 1 ;;
  0.8/128) echo "RuntimeError: CUDA out of memory." >&2; exit 1 ;;
esac
for epoch in 1 2 3; do
  awk "BEGIN {a = $epoch / 4 - ($1 - $2 / 640) ^ 2 + $3 / 1000; print \"epoch $epoch loss:\", 1 - a, \"val_acc:\", a}"
done
