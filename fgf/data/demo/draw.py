"""Render cartoon faces. An identity is a vector with a value in [0, 1] for each of `TRAITS`.

The order of the random draws determines the images. If it changes, increment `write.VERSION`.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

TRAITS = (
    *("skin", "flush", "hair_dark", "hair_red", "hair_length", "fringe", "face_width", "face_height", "jaw"),
    *("eye_gap", "eye_height", "eye_size", "eye_color", "brow_lift", "brow_slant", "brow_weight"),
    *("nose_length", "nose_width", "mouth_height", "mouth_width", "lips", "mole_x", "mole_y"),
)
DISGUISES = ("glasses", "sunglasses", "hat", "beard", "wig")
IMAGE_SIDE = 80
FACE_BOX = (16, 15, 64, 65)  # x1, y1, x2, y2. `pad_boxes` expands it to about 64 pixels.
SUPERSAMPLING = 2
DARK_COLOR = (25, 20, 25)

type Color = tuple[int, ...]


def render_face(identity: np.ndarray, generator: np.random.Generator, disguise_count: int = 0) -> Image.Image:
    """Render one image of `identity`, with noise on its traits, and random pose, lighting and disguises."""
    noisy_identity = (identity + generator.normal(0, 0.05, len(TRAITS))).clip(0, 1)
    traits = dict(zip(TRAITS, noisy_identity, strict=True))
    disguises = set(generator.choice(DISGUISES, disguise_count, replace=False))
    background = _sample_color(generator)
    image = Image.new("RGB", (IMAGE_SIDE * SUPERSAMPLING, IMAGE_SIDE * SUPERSAMPLING), background)
    _FacePainter(image, traits, disguises, generator).draw_face()

    roll = generator.normal(0, 6)
    offset = tuple(generator.normal(0, 1.5 * SUPERSAMPLING, 2))
    image = image.rotate(roll, Image.Resampling.BILINEAR, translate=offset, fillcolor=background)  # type: ignore[arg-type]
    image = image.reduce(SUPERSAMPLING).filter(ImageFilter.GaussianBlur(generator.uniform(0, 0.7)))

    ramp = np.linspace(-1, 1, IMAGE_SIDE)
    brightness = generator.uniform(0.75, 1.15)
    lighting = brightness + generator.normal(0, 0.15) * ramp + generator.normal(0, 0.1) * ramp[:, None]
    channel_gains = generator.normal(1, 0.05, 3)
    noise = generator.normal(0, 3, (IMAGE_SIDE, IMAGE_SIDE, 1))
    pixels = np.asarray(image) * lighting[..., None] * channel_gains + noise
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def convert_to_sketch(image: Image.Image) -> Image.Image:
    """Convert `image` to a pencil sketch, with outlines and light shading, to simulate a domain shift."""
    grayscale = image.convert("L")
    intensity = np.asarray(grayscale, float)
    local_mean = np.asarray(grayscale.filter(ImageFilter.GaussianBlur(2)), float)
    outlines = (intensity / (local_mean + 1)).clip(0, 1) ** 2
    return Image.fromarray((outlines * (190 + intensity / 4)).clip(0, 255).astype(np.uint8)).convert("RGB")


def _sample_color(generator: np.random.Generator) -> Color:
    return tuple(generator.integers(30, 220, 3).tolist())


def _blend_colors(start: Color, end: Color, fraction: float) -> Color:
    return tuple(round(first + (second - first) * fraction) for first, second in zip(start, end, strict=True))


class _FacePainter:
    """Draws one face. Coordinates are in pixels of the final image, with the origin at the face's center."""

    def __init__(
        self, image: Image.Image, traits: dict[str, float], disguises: set[str], generator: np.random.Generator
    ) -> None:
        self._canvas = ImageDraw.Draw(image)
        self._traits = traits
        self._disguises = disguises
        self._generator = generator
        self._x_offset = 0.0
        base_skin_color = _blend_colors((250, 220, 190), (105, 70, 45), traits["skin"])
        self._skin_color = _blend_colors(base_skin_color, (220, 120, 110), 0.25 * traits["flush"])
        base_hair_color = _blend_colors((215, 200, 150), (25, 20, 20), traits["hair_dark"])
        self._hair_color = _blend_colors(base_hair_color, (170, 60, 20), 0.5 * traits["hair_red"])

    def draw_face(self) -> None:
        """Draw the head, and then the features."""
        self._draw_head()
        self._x_offset = self._generator.normal(0, 2)  # Shifting the features simulates yaw.
        eye_y = -6 + 5 * self._traits["eye_height"]
        self._draw_eyes(eye_y)
        self._draw_nose(eye_y)
        self._draw_mouth()
        mole_x = 26 * self._traits["mole_x"] - 13
        mole_y = 2 + 10 * self._traits["mole_y"]
        self._draw_ellipse(mole_x, mole_y, 1.1, 1.1, _blend_colors(self._skin_color, DARK_COLOR, 0.7))

    def _draw_head(self) -> None:
        traits = self._traits
        hair_color = self._hair_color
        hair_length = traits["hair_length"]
        if "wig" in self._disguises:
            hair_color = _sample_color(self._generator)
            hair_length = self._generator.random()
        x_radius = 16 + 6 * traits["face_width"]
        y_radius = 21 + 5 * traits["face_height"]
        jaw_radius = x_radius * (0.6 + 0.35 * traits["jaw"])

        self._draw_ellipse(0, 42, 27, 17, _sample_color(self._generator))  # Shoulders.
        self._draw_ellipse(0, -11 + 11 * hair_length, x_radius + 3, y_radius - 7 + 12 * hair_length, hair_color)
        self._draw_ellipse(0, 0, x_radius, y_radius, self._skin_color)
        self._draw_ellipse(0, y_radius / 2.5, jaw_radius, y_radius / 1.7, self._skin_color)
        self._draw_ellipse(0, -y_radius + 1, x_radius * 0.8, 3 + 6 * traits["fringe"], hair_color)
        if "beard" in self._disguises:
            self._draw_ellipse(0, y_radius - 8, x_radius * 0.72, 10, self._hair_color)
        if "hat" in self._disguises:
            self._draw_ellipse(0, -y_radius + 1, x_radius + 6, 10, _sample_color(self._generator))

    def _draw_eyes(self, eye_y: float) -> None:
        traits = self._traits
        eye_offset = 6 + 4.5 * traits["eye_gap"]
        radius = 2.6 + 2 * traits["eye_size"]
        openness = self._generator.uniform(0.45, 0.7)
        iris_color = _blend_colors((60, 130, 200), (60, 35, 15), traits["eye_color"])
        brow_y = eye_y - 4 - 3 * traits["brow_lift"]
        brow_slant = 3 * traits["brow_slant"] - 1.5
        brow_color = _blend_colors(self._hair_color, DARK_COLOR, 0.5)
        for sign in (-1, 1):
            x = sign * eye_offset
            self._draw_ellipse(x, eye_y, radius, radius * openness, (240, 240, 240))
            self._draw_ellipse(x, eye_y, radius * 0.5, radius * 0.5, iris_color)
            brow_points = (x - 4 * sign, brow_y + brow_slant), (x + 4 * sign, brow_y - brow_slant)
            self._draw_line(brow_color, 0.7 + 2 * traits["brow_weight"], *brow_points)
            if self._disguises & {"glasses", "sunglasses"}:
                self._draw_ellipse(x, eye_y, 6, 4.5, DARK_COLOR, filled="sunglasses" in self._disguises)
                self._draw_line(DARK_COLOR, 1, (0, eye_y), (x - 5 * sign, eye_y))

    def _draw_nose(self, eye_y: float) -> None:
        tip_y = 4 + 5 * self._traits["nose_length"]
        half_width = 2 + 3 * self._traits["nose_width"]
        color = _blend_colors(self._skin_color, (0, 0, 0), 0.35)
        self._draw_line(color, 1, (0, eye_y + 2), (half_width, tip_y), (0, tip_y + 1), (-half_width, tip_y))

    def _draw_mouth(self) -> None:
        mouth_y = 12 + 5 * self._traits["mouth_height"]
        half_width = 4 + 5 * self._traits["mouth_width"]
        curvature = self._generator.uniform(-1, 2.5)
        points = [(half_width * x, mouth_y - curvature * x * x) for x in np.linspace(-1, 1, 7)]
        color = _blend_colors(self._skin_color, (160, 30, 50), 0.65)
        self._draw_line(color, 1 + 2.5 * self._traits["lips"], *points)

    def _draw_ellipse(
        self, x: float, y: float, x_radius: float, y_radius: float, color: Color, filled: bool = True
    ) -> None:
        box = self._to_pixels((x - x_radius, y - y_radius), (x + x_radius, y + y_radius))
        self._canvas.ellipse(box, fill=color if filled else None, outline=color, width=SUPERSAMPLING)

    def _draw_line(self, color: Color, width: float, *points: tuple[float, float]) -> None:
        self._canvas.line(self._to_pixels(*points), color, round(width * SUPERSAMPLING))

    def _to_pixels(self, *points: tuple[float, float]) -> list[tuple[float, float]]:
        center = IMAGE_SIDE / 2
        return [((center + x + self._x_offset) * SUPERSAMPLING, (center + y) * SUPERSAMPLING) for x, y in points]
