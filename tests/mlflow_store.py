"""A real MLflow store in a local SQLite file, with one experiment for each test."""

import uuid


class MlflowStore:
    def __init__(self, uri):
        from mlflow import MlflowClient

        self.client, self.experiment_name = MlflowClient(uri), uuid.uuid4().hex
        self.environment = {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_TRACKING_URI": uri,
            "MLFLOW_EXPERIMENT_NAME": self.experiment_name,
        }

    def get_run(self):
        """Return the experiment's run, of which there must be exactly one."""
        (run,) = self.client.search_runs(
            [self.client.get_experiment_by_name(self.experiment_name).experiment_id]
        )
        return run

    def read_history(self, name):
        metrics = self.client.get_metric_history(self.get_run().info.run_id, name)
        return sorted((metric.step, metric.value) for metric in metrics)
