"""What a run should cost, worked out with no call to a model."""

import genai_prices

from pagefault.runtime.prompt.budget import Budget

_QUESTION_TOKENS, _REPLY_TOKENS, _JUDGE_TOKENS = 80, 60, 290
_SAMPLE_CHARACTERS = 20_000


def estimate(jobs, baseline, agent, judge, judge_url, reply_tokens=_REPLY_TOKENS):
    """`jobs` are pairs of a trial and an arm, and `agent` is Pagefault's, still empty."""
    sample = "\n".join(jobs[0][0].material.pieces[:500])[:_SAMPLE_CHARACTERS]
    density = baseline.count(sample) / max(len(sample), 1)
    context, settings = agent.context(), agent.settings
    budget, prompts = Budget(context.window, context.output), []
    for trial, arm in jobs:
        if arm == "baseline":
            material = min(sum(map(len, trial.material.pieces)) * density, baseline.room)
            prompts.append(baseline.fixed_tokens + int(material) + _QUESTION_TOKENS)
        else:
            first = context.used + (settings.recall_tokens or budget.recall) + _QUESTION_TOKENS
            steps = (first + step * budget.search for step in range(trial.searches + 1))
            prompts += (min(tokens, context.window - context.output) for tokens in steps)
    lines = [_line(settings.model, settings.base_url, prompts, reply_tokens)]
    if judge:
        case = _JUDGE_TOKENS + reply_tokens
        lines.append(_line(judge, judge_url, [case] * len(jobs), _REPLY_TOKENS))
    caveat = "Caching makes it cheaper. A model that reasons, or searches more, costs more."
    return "\n".join([f"{len(jobs):,} answers to go.", *lines, caveat])


def _line(model, base_url, prompts, reply_tokens):
    dollars = _price(model, base_url, sum(prompts) // len(prompts), reply_tokens)
    cost = "at an unknown price" if dollars is None else f"${dollars * len(prompts):,.2f}"
    read, written = sum(prompts), reply_tokens * len(prompts)
    return f"{model}: about {read:,} tokens in and {written:,} out, {cost}."


def _price(model, base_url, prompt_tokens, reply_tokens):
    """Of one call, at list prices."""
    kind, _, name = model.partition("/")
    if kind in ("local", "scripted"):
        return 0.0
    if kind == "compatible" and not base_url:
        return None
    seller = {"provider_api_url": base_url} if kind == "compatible" else {"provider_id": kind}
    usage = genai_prices.Usage(input_tokens=prompt_tokens, output_tokens=reply_tokens)
    try:
        return float(genai_prices.calc_price(usage, name, **seller).total_price)
    except LookupError:
        return None
