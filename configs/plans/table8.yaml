title: "Table VIII: trained on, and tested on, CityPersons and WiderPerson"
note: It also cites Adapted Faster R-CNN 12.8, Repulsion Loss 11.6 and OR-CNN 11.0.
test:
  CityPersons: {data_root: citypersons, benchmark: citypersons}
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  CityPersons, on CityPersons:
    config: citypersons/frcnn_vgg16_citypersons
    train: citypersons
    test: CityPersons
    paper: {reasonable: 12.49}
  CityPersons, on WiderPerson:
    config: citypersons/frcnn_vgg16_citypersons
    train: citypersons
    test: WiderPerson
    paper: {easy: 73.45}
  WiderPerson, on CityPersons:
    config: widerperson/frcnn_vgg16
    train: widerperson
    test: CityPersons
    paper: {reasonable: 16.17}
  Both in turn, on CityPersons:
    config: citypersons/finetune_vgg16_citypersons
    starts_from: WiderPerson, on CityPersons
    train: citypersons
    test: CityPersons
    paper: {reasonable: 11.13}
