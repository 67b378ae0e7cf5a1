base: &base {lr: 0.1, batch_size: 32, epochs: 4}
wide: {<<: *base, lr: 0.2, batch_size: 128}
kept-0007-3d62d763: {lr: 0.8, batch_size: 32, epochs: 4}
