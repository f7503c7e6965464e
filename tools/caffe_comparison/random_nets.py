"""Small random image nets, with branches, in-place chains, frozen layers and several heads."""

from caffe_comparison.trial import block


class RandomNet:
    """Grows a trial block by block from `self.top`, whose channels and size it tracks."""

    def __init__(self, trial):
        self.t = t = trial
        self.batch, self.channels = t.number(2, 4), t.pick(1, 3, 8)
        self.size = [t.number(9, 17), t.number(9, 17)]
        self.deployed = t.number(0, 2) == 0  # With no loss there is no backward, and more fusion.
        self.top = t.variable([self.batch, self.channels, *self.size])

    def grow(self):
        for _ in range(self.t.number(2, 5)):
            self.t.pick(
                self.plain, self.plain, self.residual, self.inception, self.shrink, self.lrn
            )()
            if not self.t.number(0, 5):
                self.head()
        self.head()

    def convolve(self, bottom, channels, outputs):
        """A convolution that keeps the size, and some of the layers that often follow one."""
        t, kernel = self.t, self.t.pick(1, 3, 3, 5)
        group = t.pick(1, channels) if outputs == channels else 1
        settings = block(
            "convolution",
            num_output=outputs,
            kernel_size=kernel,
            pad=kernel // 2,
            group=group,
            bias_term=t.coin(),
        )
        top = t.layer("Convolution", [bottom], settings + t.pick("", "", " param { lr_mult: 0 }"))
        if t.coin():
            top = t.layer("BatchNorm", [top], in_place=t.coin())
            top = t.layer("Scale", [top], block("scale", bias_term=t.coin()), in_place=t.coin())
        return top

    def activate(self, bottom):
        kind = self.t.pick("ReLU", "ReLU", "ReLU", "PReLU", "ELU", "TanH", "Sigmoid")
        return self.t.layer(kind, [bottom], in_place=self.t.coin())

    def plain(self):
        outputs = self.t.pick(self.channels, self.t.number(2, 20))
        self.top = self.activate(self.convolve(self.top, self.channels, outputs))
        self.channels = outputs

    def residual(self):
        branch = self.convolve(self.top, self.channels, self.channels)
        bottoms = self.t.pick([self.top, branch], [branch, self.top])
        settings = block("eltwise", operation=self.t.pick("SUM", "SUM", "SUM", "PROD"))
        self.top = self.activate(self.t.layer("Eltwise", bottoms, settings))

    def inception(self):
        widths = [self.t.number(1, 10) for _ in range(self.t.number(1, 3))]
        tops = [self.activate(self.convolve(self.top, self.channels, width)) for width in widths]
        self.top = self.t.layer("Concat", [*tops, self.top])
        self.channels += sum(widths)

    def shrink(self):
        if min(self.size) > 5:
            kernel = self.t.number(2, 3)
            settings = block(
                "pooling", pool=self.t.pick("MAX", "AVE"), kernel_size=kernel, stride=2
            )
            self.top = self.t.layer("Pooling", [self.top], settings)
            self.size = [(length - kernel + 1) // 2 + 1 for length in self.size]

    def lrn(self):
        self.top = self.t.layer("LRN", [self.top], block("lrn", local_size=self.t.pick(3, 5)))

    def head(self):
        t, classes = self.t, self.t.number(2, 10)
        pooled = block("pooling", pool="AVE", global_pooling=True)
        top = t.layer("Pooling", [self.top], pooled) if t.coin() else t.layer("Flatten", [self.top])
        top = t.layer("InnerProduct", [top], block("inner_product", num_output=classes))
        if self.deployed:
            t.layer("Softmax", [top])
        else:
            t.last(t.pick("SoftmaxWithLoss", "HingeLoss"), [top, t.labels(classes, [self.batch])])
