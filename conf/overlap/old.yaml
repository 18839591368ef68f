old: {names: null, dataset: null, faces: null, model: null}
