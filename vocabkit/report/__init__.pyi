from .evaluation import evaluation_report as evaluation_report
from .vocabularies import ReportResult as ReportResult
from .vocabularies import report as report
