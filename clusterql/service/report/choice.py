"""What `choose_k` returned: a curve for each of its scores."""

from clusterql.service.report import words
from clusterql.service.report.curves import curve
from clusterql.service.report.story import Figure, Story
from clusterql.service.report.subject import Subject

_MOST_POINTS = 1_000
# By column: the chart's name, its title, the axis, and how to read it.
_CURVES = {
    "sse": (
        "elbow",
        "The elbow",
        "Spread within clusters",
        "Look for the bend, after which more clusters gain little.",
    ),
    "silhouette": ("separation", "Separation", "Average silhouette", "Higher is better: clusters lie further apart."),
    "bic": ("bic", "Fit against complexity", "BIC", "Lower is better: each further cluster must earn its keep."),
    "coherence": ("coherence", "Coherence", "Coherence", "Higher is better: a topic's words occur together."),
}


def tell(subject: Subject) -> Story:
    rows = subject.rows.name
    best, least, most = subject.space.row(f"SELECT min(k) FILTER (best), min(k), max(k) FROM {rows}")
    story = Story(
        f"{words.count(best, 'cluster')} {'fits' if best == 1 else 'fit'} best"
        if best
        else "No number of clusters is best",
        f"The data was clustered with {least} to {most} clusters, and each result was scored.",
        [(str(best), "clusters chosen")] if best else [],
    )
    for column, (name, title, axis, reading) in _CURVES.items():
        if subject.schema.find(column):
            scores = f"SELECT k, CAST({column} AS DOUBLE) FROM {rows} WHERE isfinite({column}) ORDER BY k"
            if points := subject.space.fetch(f"{scores} LIMIT {_MOST_POINTS}"):
                caption = reading + (" The orange dot is the choice." if best in dict(points) else "")
                fewer = (
                    f"Shows the first {_MOST_POINTS:,} rows."
                    if subject.space.count(subject.rows) > _MOST_POINTS
                    else ""
                )
                panel = curve(points, "Clusters", axis, best)
                story.figures.append(Figure(name, title, caption, [panel], limits=[fewer], layout="half"))
                if best in dict(points) and column in ("silhouette", "coherence"):
                    story.numbers.append((f"{dict(points)[best]:.2f}", f"{title.lower()} there"))
    return story
