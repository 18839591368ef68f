"""The training sets of each model, and which of them are the old and the new sets of a comparison."""

from dataclasses import dataclass, field

from fgf.models.card import TrainingSet
from fgf.overlap.membership import Membership, SubjectGroups

PAPER_SET_BY_ROLE = {"old": "msceleb", "new": "vggface2"}


@dataclass
class Lineages:
    """The training sets of all models in an evaluation.

    Attributes:
        training_sets: Each distinct training set, by its unique label.
        labels_by_model: The labels of each model's sets, in training order. A model of unknown lineage has no entry.
    """

    training_sets: dict[str, TrainingSet] = field(default_factory=dict)
    labels_by_model: dict[str, list[str]] = field(default_factory=dict)

    def register_training_set(self, training_set: TrainingSet) -> str:
        """Register `training_set` and return its label: its name, numbered if a set with other IDs has that name."""
        name = training_set.set
        same_name_labels = [label for label, registered in self.training_sets.items() if registered.set == name]
        for label in same_name_labels:
            if self.training_sets[label].ids == training_set.ids:
                return label
        label = f"{name}-{len(same_name_labels) + 1}" if same_name_labels else name
        self.training_sets[label] = training_set
        return label

    def resolve_groups(
        self, before_name: str | None, after_name: str | None, control_name: str | None, membership: Membership
    ) -> SubjectGroups:
        """Return the old, new and unseen subjects for a comparison of the named models. None marks an unused role.

        Where the lineages do not determine the old or the new set, the set labeled "old" or "new" takes that role.
        """
        before_labels = self.labels_by_model.get(before_name or "")
        after_labels = self.labels_by_model.get(after_name or "", [])
        control_labels = self.labels_by_model.get(control_name or "", [])
        is_fine_tune = bool(before_name and after_name)

        if before_labels is not None:
            old_labels = before_labels
        elif is_fine_tune:
            old_labels = after_labels[:-1] or [self._get_default_label("old", after_labels)]
        else:
            old_labels = self._infer_old_labels(after_labels, control_labels)

        new_labels = [label for label in after_labels or control_labels if label not in old_labels]
        if is_fine_tune and not new_labels:  # The model was fine-tuned on one of its old sets.
            new_labels = after_labels[-1:]
        new_labels = new_labels or [self._get_default_label("new", old_labels)]

        if not is_fine_tune:
            control_labels = [label for label in control_labels if label not in old_labels]
            if new_labels[0] not in self.training_sets:  # Two independent models can be compared without a new set.
                new_labels = []
        return membership.build_groups(old_labels, new_labels, control_labels)

    def _infer_old_labels(self, after_labels: list[str], control_labels: list[str]) -> list[str]:
        """Return the old sets of a comparison that is not a fine-tune: those that the control was not trained on."""
        if control_labels:
            old_labels = [label for label in after_labels if label not in control_labels]
        else:
            old_labels = after_labels[:-1] or after_labels
        return old_labels or [self._get_default_label("old", [*after_labels, *control_labels])]

    def _get_default_label(self, role: str, used_labels: list[str]) -> str:
        """Return the label for `role`, "old" or "new", where no lineage gives one. It is never in `used_labels`."""
        paper_label = PAPER_SET_BY_ROLE[role]
        if role not in self.training_sets and paper_label in self.training_sets and paper_label not in used_labels:
            return paper_label
        return f"{role}-unknown" if role in used_labels else role
