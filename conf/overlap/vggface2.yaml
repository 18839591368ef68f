vggface2: {names: null, dataset: null, faces: null, model: null}
