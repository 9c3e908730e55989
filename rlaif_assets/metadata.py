"""What Dagster records of a result."""

from typing import Any

import dagster as dg
import pandas as pd
import pyarrow.parquet as pq

from rlaif_assets.run import Outcome, Run
from rlaif_assets.stages.stage import Stage
from rlaif_core import schemas
from rlaif_core.messages import as_messages, transcript

PREVIEW_ROWS, PREVIEW_CHARACTERS = 5, 400


def column_schema(stage: Stage) -> dg.TableSchema:
    return dg.TableSchema(
        [
            dg.TableColumn(name, str(column.dtype), column.description, dg.TableColumnConstraints(column.nullable))
            for name, column in stage.schema.columns.items()
        ]
    )


def result_metadata(run: Run, stage: Stage, outcome: Outcome) -> dict[str, Any]:
    result = outcome.result
    table = result.folder / f"{stage.table or stage.name}.parquet"
    with pq.ParquetFile(table) as file:
        row_count, first = file.metadata.num_rows, next(file.iter_batches(PREVIEW_ROWS)).to_pandas()
    return {
        "path": result.folder if stage.table else table,
        **{kind: result.folder / name for kind, name in stage.files.items()},
        "data_version": result.data_version,
        "seconds": round(outcome.seconds, 3),
        "computed": outcome.computed,
        "reused": outcome.reused,
        **outcome.usage,
        **result.manifest.figures,
        **result.manifest.provenance,
        **{
            f"plots/{name}": dg.MetadataValue.md(f"```text\n{plot}\n```")
            for name, plot in result.manifest.plots.items()
        },
        "overrides": run.overrides,
        "input_versions": {upstream.label: run.result(upstream).data_version for upstream in stage.inputs},
        # A table, as Dagster would render a model's text in Markdown and fetch the images that it names.
        "preview": dg.MetadataValue.table(
            [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in schemas.records(first)],
            column_schema(stage),
        ),
        "dagster/row_count": row_count,
        "dagster/column_schema": column_schema(stage),
    }


def _cell(value: Any) -> Any:
    if pd.api.types.is_list_like(value):
        value = transcript(as_messages(value))
    if isinstance(value, str):
        return value[:PREVIEW_CHARACTERS]
    return None if pd.isna(value) else value
