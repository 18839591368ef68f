"""Run face models on face sets: embedding, the preprocessing check, and export."""
