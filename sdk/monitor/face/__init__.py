"""A camera on a coal face. The horizon and the steering, which users import, are one level up."""
