"""A mean response, such as a chance of one half, as a level of the function that predicts it."""

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.diagnostics.layout import figure
from shapedsl.fits.answers.subject import Subject
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, ZERO, Array
from shapedsl.model.levels import indicated
from shapedsl.records import codes


def levels_of(subject: Subject, responses: Array) -> Array:
    """Through the link of the fit whose whole prediction is the subject."""
    outputs = [output for fit in subject.record.model.fits for output in fit.outputs]
    own = _curves(subject.form)
    links = {
        output.loss.link
        for output in outputs
        if len(own) == 1 and own <= _curves(output.prediction)
    }
    if len(links) != 1:
        message = f"{subject.label} alone does not give the response of a fit"
        advice = (
            "give the level on the scale of the terms, as `inverse(y)`: under a link, the logit "
            "or the log of the response, less the other terms"
        )
        raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
    if (link := links.pop()) is None:
        return responses
    if (bad := (responses <= 0) | (responses >= (1 if link == "logit" else np.inf))).any():
        wanted = "strictly between 0 and 1" if link == "logit" else "positive and finite"
        given = figure(responses[bad][0])
        message = f"under a {link} link a response is {wanted}, so it is never {given}"
        hint = "write 50% as 0.5" if link == "logit" else None
        raise DataError(Diagnostic(codes.OUT_OF_REACH, message, suggestion=hint))
    return np.asarray(np.log(responses) - (np.log1p(-responses) if link == "logit" else 0.0))


def _curves(form: Form) -> set[Member]:
    """The members, if in each row the form is just one of them; otherwise none."""
    groups = [indicated(factor) for _, factor in form.terms]
    is_grouped = len({group and group[0] for group in groups}) == 1 and None not in groups
    is_alone = [factor for _, factor in form.terms] == [ONE] or (
        is_grouped and len(set(groups)) == len(groups)
    )
    atoms = [a for a, _ in form.terms if isinstance(a, Evaluation) and not any(a.order)]
    is_plain = is_alone and form.constant == ZERO and len(atoms) == len(form.terms)
    return {atom.member for atom in atoms} if is_plain else set()
