import torch
import torchmetrics as tm

torch.manual_seed(0)
scores, labels, values = torch.randn(2, 30, 3), torch.randint(3, (2, 30)), torch.rand(2, 30)
kinds = "Accuracy F1Score Precision Recall AUROC AveragePrecision ConfusionMatrix CohenKappa MatthewsCorrCoef "
kinds += "JaccardIndex CalibrationError Specificity"
errors = "MeanSquaredError MeanAbsoluteError R2Score PearsonCorrCoef SpearmanCorrCoef ExplainedVariance"
for names, options, predicted, true in [
    (kinds, {"task": "multiclass", "num_classes": 3}, scores, labels),
    (kinds, {"task": "binary"}, values, labels % 2),
    (errors, {}, scores[..., 0], values),
]:
    metrics = tm.MetricCollection([getattr(tm, name)(**options) for name in names.split()]).to("cpu")
    print(metrics(predicted[0], true[0]))
    metrics.update(predicted[1], true[1])
    print(metrics.compute())
    metrics.clone().reset()
mean = tm.MeanMetric()
print(mean(values[0]), mean(2.0), mean.compute())
print(tm.functional.accuracy(scores[0], labels[0], "multiclass", num_classes=3, top_k=2, average="macro"))
