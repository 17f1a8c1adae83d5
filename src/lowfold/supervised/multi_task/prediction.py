"""Numbers or labels from a multi-task fit, for tasks old and new."""

from collections import Counter

import numpy as np

from lowfold.supervised.multi_task.estimator import MultiTaskGradientLearning


def predict_by_task(fit: MultiTaskGradientLearning, X: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """Predict each row by its task's function, or by the shared one if the task is new.

    A new task is taken to have the labels that most tasks have.
    """
    labels = fit.task_classes_
    predicted = np.empty(len(X), np.concatenate(list(labels.values())).dtype if labels else float)
    for task in np.unique(tasks):
        rows, is_known = tasks == task, task in fit.tasks_
        values = fit.functions(X[rows], tasks[rows] if is_known else None)
        if labels:
            usual = Counter(map(tuple, labels.values())).most_common(1)[0][0]
            own = np.asarray(labels[task] if is_known else usual)
            # Of two labels the function is that of the last, which a task's only label also is.
            values = own[
                values.argmax(axis=1) if values.ndim > 1 else np.where(values > 0.5, -1, 0)
            ]
        predicted[rows] = values
    return predicted
