base: &base {lr: 0.1, batch_size: 32, epochs: 4}
wide: {<<: *base, lr: 0.2, batch_size: 128}
kept-0003-1fbf8242: {lr: 0.2, batch_size: 32, epochs: 4}
